# From the repository's root:
#   docker build -f deploy/Dockerfile -t kgplugin .
#   docker build -f deploy/Dockerfile -t kgplugin:cuda --build-arg DEVICE=cuda .
#   docker build -f deploy/Dockerfile -t kgplugin-neo4j --target neo4j .

FROM maven:3.9-eclipse-temurin-17 AS jar
WORKDIR /src
COPY cypher cypher
RUN mvn --batch-mode --quiet --file cypher/pom.xml package

FROM neo4j:5.26-community AS neo4j
COPY --from=jar /src/cypher/target/kgplugin.jar /var/lib/neo4j/plugins/

FROM python:3.12-slim AS installed
# torch's ordinary wheel carries its own CUDA libraries, so both images have this base.
ARG DEVICE=cpu
# Such as [text], for questions in words, or [ann], for a large graph.
ARG EXTRAS=""
WORKDIR /src
COPY pyproject.toml README.md LICENSE ./
COPY connectors connectors
COPY kgplugin kgplugin
RUN pip install --no-cache-dir "uv>=0.7" \
    && uv venv /opt/kgplugin \
    && if [ "$DEVICE" = cpu ]; then export UV_TORCH_BACKEND=cpu; fi \
    && uv pip install --no-cache --compile-bytecode --python /opt/kgplugin/bin/python ".$EXTRAS"

FROM python:3.12-slim AS service
COPY --from=installed /opt/kgplugin /opt/kgplugin
RUN useradd --uid 10001 --create-home kgplugin && install -d -o kgplugin /data
ENV PATH=/opt/kgplugin/bin:$PATH \
    KGPLUGIN_WORKSPACE=/data/workspace \
    NUMBA_CACHE_DIR=/home/kgplugin/kernels
USER 10001
WORKDIR /data
# Checks the installation, and compiles the kernels so that a container starts quickly.
RUN kgplugin demo
VOLUME /data
EXPOSE 7433
HEALTHCHECK --start-period=2m CMD ["python", "-c", "import urllib.request as web; web.urlopen('http://127.0.0.1:7433/health')"]
ENTRYPOINT ["kgplugin"]
CMD ["serve", "--host", "0.0.0.0"]
