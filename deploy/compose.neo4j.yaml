# Neo4j with the procedures, and the service that they call. Then: CALL kg.sync(); CALL kg.train();
name: kgplugin-neo4j

services:
  neo4j:
    build: {context: .., dockerfile: deploy/Dockerfile, target: neo4j}
    environment:
      NEO4J_AUTH: neo4j/${NEO4J_PASSWORD:?Set NEO4J_PASSWORD to at least 8 characters}
      NEO4J_dbms_usage__report_enabled: "false"
      KGPLUGIN_URL: http://kgplugin:7433
      KGPLUGIN_WRITE_TOKEN: ${KGPLUGIN_WRITE_TOKEN:?Set it to at least 16 random characters}
    ports: ["127.0.0.1:7474:7474", "127.0.0.1:7687:7687"]
    volumes: ["database:/data"]
    restart: unless-stopped

  kgplugin:
    build: {context: .., dockerfile: deploy/Dockerfile}
    command: [serve, --host, 0.0.0.0, "bolt://neo4j:7687"]
    environment:
      NEO4J_USERNAME: neo4j
      NEO4J_PASSWORD: ${NEO4J_PASSWORD:?Set NEO4J_PASSWORD to at least 8 characters}
      KGPLUGIN_WRITE_TOKEN: ${KGPLUGIN_WRITE_TOKEN:?Set it to at least 16 random characters}
      KGPLUGIN_READ_TOKEN: ${KGPLUGIN_READ_TOKEN:-}
    ports: ["127.0.0.1:7433:7433"]
    volumes: ["workspace:/data"]
    stop_grace_period: 20s
    restart: unless-stopped

volumes:
  database:
  workspace:
