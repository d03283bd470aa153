/** How a server keeps its data through a crash. */
export interface Durability {
  /** `unknown` stands for a server without an AOF that does not let us read its `save` setting. */
  disk: 'none' | 'unknown' | 'snapshots' | 'log';
  /** The log's `appendfsync`, if it can be read. */
  fsync?: string;
  replicas: number;
}
