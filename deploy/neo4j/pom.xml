<?xml version="1.0" encoding="UTF-8"?>
<!-- Names the Neo4j server that deploy/local runs. Nothing is built or redistributed. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>kgplugin</groupId>
  <artifactId>local-neo4j</artifactId>
  <version>1</version>
  <packaging>pom</packaging>
  <dependencies>
    <dependency>
      <groupId>org.neo4j</groupId>
      <artifactId>neo4j</artifactId>
      <version>${server.version}</version>
    </dependency>
  </dependencies>
</project>
