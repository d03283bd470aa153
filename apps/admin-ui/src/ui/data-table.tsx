import { ArrowDown, ArrowUp, ChevronLeft, ChevronRight } from 'lucide-react';
import { type ReactNode, useEffect, useState } from 'react';
import { Button } from './form.tsx';
import { formatCount } from './format.ts';

export interface Column<Row> {
  title: string;
  cell: (row: Row) => ReactNode;
  /** Makes the column sortable. */
  sort?: (row: Row) => number | string;
  /**
   * `number` is set right, `prose` may wrap, `status` is prose that keeps its width as it changes, and `actions` has a
   * title only for screen readers.
   */
  kind?: 'number' | 'prose' | 'status' | 'actions';
}

/** A sortable column of figures. */
export const numberColumn = <Row,>(
  title: string,
  value: (row: Row) => number | undefined,
  format: (value: number, row: Row) => ReactNode = formatCount,
): Column<Row> => ({
  title,
  kind: 'number',
  sort: (row) => value(row) ?? -1,
  cell: (row) => {
    const figure = value(row);
    return figure === undefined ? '–' : format(figure, row);
  },
});

interface Order {
  title: string;
  sign: number;
}

interface TableProps<Row> {
  label: string;
  rows: readonly Row[];
  columns: (Column<Row> | false)[];
  rowKey: (row: Row) => string | number;
  /** The text that a filter looks in. The filter appears once the rows fill more than a page. */
  filterBy?: (row: Row) => string;
  /** Takes the place of `filterBy` where the caller, or the coordinator, picks the rows that match. */
  onFilter?: (text: string) => void;
  /** The order before a column is pressed: by the column of this title, with a sign of -1 for the largest first. */
  sorted?: Order;
  pageSize?: number;
  /** Reads further pages, if the coordinator has more rows than have been read so far. */
  more?: { hasNextPage: boolean; isFetching: boolean; isError: boolean; fetchNextPage: () => Promise<unknown> };
}

const collator = new Intl.Collator(undefined, { numeric: true });
const compare = (a: number | string, b: number | string) =>
  typeof a === 'number' && typeof b === 'number' ? a - b : collator.compare(String(a), String(b));

export function DataTable<Row>({
  label,
  rows,
  rowKey,
  filterBy,
  onFilter,
  pageSize = 12,
  more,
  ...props
}: TableProps<Row>) {
  const [order, setOrder] = useState(props.sorted);
  const [filter, setFilter] = useState('');
  const [wantedPage, setPage] = useState(0);
  const columns = props.columns.filter((column) => column !== false);

  const words = filter.trim().toLowerCase();
  const matching = rows.filter((row) => !words || !filterBy || filterBy(row).toLowerCase().includes(words));
  // A filter has to see every row, not only those read so far.
  const readMore = words && filterBy && more?.hasNextPage && !more.isFetching && !more.isError && more.fetchNextPage;
  useEffect(() => void (readMore && readMore()), [readMore, rows.length]);
  const sort = columns.find(({ title }) => title === order?.title)?.sort;
  if (order && sort) matching.sort((a, b) => order.sign * compare(sort(a), sort(b)));
  const lastPage = Math.max(0, Math.ceil(matching.length / pageSize) - 1);
  const page = Math.min(wantedPage, lastPage);
  const shown = matching.slice(page * pageSize, (page + 1) * pageSize);

  const sortBy = ({ title, kind }: Column<Row>) => {
    setOrder({ title, sign: order?.title === title ? -order.sign : kind === 'number' ? -1 : 1 });
    setPage(0);
  };
  const turnForward = async () => {
    if (page + 1 >= lastPage && more?.hasNextPage) await more.fetchNextPage();
    setPage(page + 1);
  };

  return (
    <div className="table">
      <div className="scroller" role="group" aria-label={`${label}, scrollable`} tabIndex={0}>
        <table aria-label={label}>
          <thead>
            <tr>
              {columns.map((column) => {
                const sign = order?.title === column.title ? order.sign : 0;
                const direction = sign > 0 ? 'ascending' : 'descending';
                return (
                  <th key={column.title} scope="col" className={column.kind} aria-sort={sign ? direction : undefined}>
                    {column.sort ? (
                      <button type="button" onClick={() => sortBy(column)}>
                        {column.title}
                        {sign !== 0 && (sign > 0 ? <ArrowUp /> : <ArrowDown />)}
                      </button>
                    ) : (
                      <span>{column.title}</span>
                    )}
                  </th>
                );
              })}
            </tr>
          </thead>
          <tbody>
            {shown.map((row) => (
              <tr key={rowKey(row)}>
                {columns.map(({ title, kind, cell }) => (
                  <td key={title} className={kind}>
                    {cell(row)}
                  </td>
                ))}
              </tr>
            ))}
          </tbody>
        </table>
      </div>
      {(rows.length > pageSize || filter) && (
        <div className="pager">
          {(filterBy ?? onFilter) && (
            <input
              type="search"
              placeholder="Filter"
              aria-label={`Filter ${label.toLowerCase()}`}
              value={filter}
              maxLength={200}
              onChange={({ target }) => {
                setFilter(target.value);
                setPage(0);
                onFilter?.(target.value);
              }}
              // A table may stand in a form, which Enter would submit.
              onKeyDown={(event) => event.key === 'Enter' && event.preventDefault()}
            />
          )}
          <span className="hint" role="status">
            {shown.length === 0
              ? 'Nothing matches'
              : `${formatCount(page * pageSize + 1)}–${formatCount(page * pageSize + shown.length)} of ${formatCount(matching.length)}`}
            {more?.hasNextPage && ' read so far'}
          </span>
          <Button
            className="icon"
            aria-label="Previous page"
            repeats
            inactive={page === 0}
            onClick={() => setPage(page - 1)}
          >
            <ChevronLeft />
          </Button>
          <Button
            className="icon"
            aria-label="Next page"
            repeats
            inactive={page === lastPage && !more?.hasNextPage}
            onClick={() => void turnForward()}
          >
            <ChevronRight />
          </Button>
        </div>
      )}
    </div>
  );
}
