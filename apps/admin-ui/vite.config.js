import react from '@vitejs/plugin-react';
import { defineConfig } from 'vite';

export default defineConfig({
  plugins: [react()],
  build: {
    // The oldest browsers that have light-dark(), on which both themes stand.
    target: ['chrome123', 'firefox120', 'safari17.5'],
    // The content security policy allows no data: font.
    assetsInlineLimit: 0,
    // All screens are one chunk: a second round trip costs more than their code. Only the charts load later.
    chunkSizeWarningLimit: 650,
    modulePreload: { polyfill: false },
    license: { fileName: 'licenses.txt' },
  },
});
