import './zod-without-eval.ts';
import './styles/index.css';
import { QueryClientProvider } from '@tanstack/react-query';
import { RouterProvider } from '@tanstack/react-router';
import { StrictMode } from 'react';
import { createRoot } from 'react-dom/client';
import { cache } from './api/cache.ts';
import { openSession } from './api/session.ts';
import { createConsoleRouter } from './router.tsx';
import { applySavedTheme } from './shell/theme.tsx';

applySavedTheme();
// This runs before the router is made, so that the router never sees a sign-in link's token.
openSession();

createRoot(document.getElementById('root')!).render(
  <StrictMode>
    <QueryClientProvider client={cache}>
      <RouterProvider router={createConsoleRouter()} />
    </QueryClientProvider>
  </StrictMode>,
);
