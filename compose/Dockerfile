# Built from the root of the checkout: docker build -f compose/Dockerfile .
FROM python:3.11-slim AS build
RUN python -m venv /opt/hookline
WORKDIR /src
COPY pyproject.toml README.md ./
COPY hookline hookline
# Add the packages that your handlers import to this line.
RUN /opt/hookline/bin/pip install --no-cache-dir ".[algolia,aws,django,flower,otel,postgres]"

FROM python:3.11-slim
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /tmp hookline
COPY --from=build /opt/hookline /opt/hookline
ENV PATH=/opt/hookline/bin:$PATH PYTHONUNBUFFERED=1
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
WORKDIR /tmp
CMD ["hookline", "worker"]
