# Oxigraph, and the service that syncs from it. Load your data at http://localhost:7878/store?default,
# sync and train in the console, then ask Oxigraph with
# SERVICE <http://kgplugin:7433/sparql?token=READ_TOKEN> { ... }.
name: kgplugin-rdf

services:
  oxigraph:
    image: oxigraph/oxigraph:0.5.2
    command: [serve, --location, /data, --bind, "0.0.0.0:7878"]
    ports: ["127.0.0.1:7878:7878"]
    volumes: ["store:/data"]
    restart: unless-stopped

  kgplugin:
    build: {context: .., dockerfile: deploy/Dockerfile}
    command: [serve, --host, 0.0.0.0, "http://oxigraph:7878/query"]
    environment:
      KGPLUGIN_WRITE_TOKEN: ${KGPLUGIN_WRITE_TOKEN:?Set it to at least 16 random characters}
      KGPLUGIN_READ_TOKEN: ${KGPLUGIN_READ_TOKEN:?Set it to at least 16 other random characters}
    ports: ["127.0.0.1:7433:7433"]
    volumes: ["workspace:/data"]
    stop_grace_period: 20s
    restart: unless-stopped

volumes:
  store:
  workspace:
