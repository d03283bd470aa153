# From the repository's root: docker build -f deploy/Dockerfile -t slotwise .
FROM node:20-bookworm AS build
WORKDIR /source
COPY . .
RUN npm ci && npm pack --ignore-scripts
RUN npm install --global --prefix /opt/slotwise --allow-scripts=better-sqlite3 ./slotwise-*.tgz

FROM node:20-bookworm-slim
COPY --from=build /opt/slotwise /opt/slotwise
ENV PATH=/opt/slotwise/bin:$PATH
RUN install --directory --owner node --mode 700 /data
USER node
VOLUME /data
EXPOSE 7070 6380
ENTRYPOINT ["slotwise"]
# Beyond loopback it also wants --tls-cert and --tls-key, or --allow-plaintext.
CMD ["serve", "--data", "/data"]
