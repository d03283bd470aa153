import { useQuery } from '@tanstack/react-query';
import { Link } from '@tanstack/react-router';
import { useState } from 'react';
import { useCluster } from '../api/cluster-context.ts';
import { queries } from '../api/queries.ts';
import { useIsAdmin } from '../api/session.ts';
import { Segments } from '../ui/form.tsx';
import { Card } from '../ui/page.tsx';

const WAYS = { sdk: 'SDK', connector: 'Connector', proxy: 'Proxy' };

const INSTALL_CLIENT = `npm run setup && npm pack --workspace @slotwise/client
npm install --prefix ~/my-service ./slotwise-client-*.tgz`;

/** A cluster's name has no quote or space, so it is safe in a string and on a command line. */
function stepsFor(name: string, urls: string[]) {
  const quoted = urls.map((url) => `'${url}'`).join(', ');
  const options = `{
  coordinator: ${urls.length > 1 ? `[${quoted}]` : quoted},
  cluster: '${name}',
  token: process.env.SLOTWISE_TOKEN,
}`;
  return {
    sdk: {
      about: 'For Node.js services. It has the commands of ioredis, and is the fastest way.',
      install: INSTALL_CLIENT,
      use: `import { connect } from '@slotwise/client';\n\nconst redis = await connect(${options});`,
    },
    connector: {
      about: 'For Node.js code that needs a real ioredis connection.',
      install: `${INSTALL_CLIENT} ioredis`,
      use: `import { connector } from '@slotwise/client';
import { Redis } from 'ioredis';

const Connector = connector(${options});
const redis = new Redis({ Connector });`,
    },
    proxy: {
      about: 'For any Redis client, in any language. The token is its password.',
      install: 'npm run setup && npm pack\nnpm install --global --allow-scripts=better-sqlite3 ./slotwise-[0-9]*.tgz',
      use: `slotwise proxy --url ${urls.join()} --cluster ${name} &
REDISCLI_AUTH=$SLOTWISE_TOKEN redis-cli -p 6380 PING`,
    },
  };
}

export function Connect() {
  const { name } = useCluster();
  const [way, setWay] = useState<keyof typeof WAYS>('sdk');
  const running = useQuery(queries.coordinators()).data?.items.map(({ url }) => url) ?? [];
  // An address that is no coordinator's own is a load balancer's, which already leads to them all.
  const urls = running.includes(location.origin) ? running : [location.origin];
  const { about, install, use } = stepsFor(name, urls)[way];
  return (
    <Card
      title="Connect a service"
      about={about}
      actions={<Segments label="Way to connect" options={WAYS} value={way} onChange={setWay} />}
    >
      <p>1. Install it from a clone of Slotwise.</p>
      <pre>{install}</pre>
      <p>
        2. Put a client token for this cluster in <code>SLOTWISE_TOKEN</code>.{' '}
        {useIsAdmin() ? <Link to="/access">Make one</Link> : 'An administrator can make one.'}
      </p>
      <p>3. Connect.</p>
      <pre>{use}</pre>
    </Card>
  );
}
