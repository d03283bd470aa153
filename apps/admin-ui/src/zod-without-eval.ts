import { config } from 'zod';

// Zod probes for eval as each schema is made, which the content security policy forbids.
config({ jitless: true });
