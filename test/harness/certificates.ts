import { execFileSync } from 'node:child_process';
import { join } from 'node:path';

/** Makes a private CA in `dir`, and a certificate from it for 127.0.0.1 and `name`. Gives the PEM files' paths. */
export function makeCertificates(dir, name = 'localhost') {
  const [ca, caKey, cert, key] = ['ca.pem', 'ca.key', 'cert.pem', 'cert.key'].map((file) => join(dir, file));
  const common = 'req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:P-256'.split(' ');
  const openssl = (...args) => execFileSync('openssl', [...common, ...args], { stdio: 'pipe' });
  openssl('-subj', '/CN=Test CA', '-keyout', caKey, '-out', ca);
  openssl(
    ...['-subj', `/CN=${name}`, '-keyout', key, '-out', cert, '-CA', ca, '-CAkey', caKey],
    ...['-addext', `subjectAltName=DNS:${name},IP:127.0.0.1`, '-addext', 'basicConstraints=CA:FALSE'],
  );
  return { ca, cert, key };
}
