# Any Debian-based image with Python 3.11 or later and its venv module will do.
ARG BASE_IMAGE=python:3.13-slim

FROM ${BASE_IMAGE} AS build
ARG EXTRAS=redis
# PNG plots need a font for Chinese, Japanese and Korean names. Everything else works without it.
RUN mkdir -p /usr/share/fonts \
    && (apt-get update -qq && apt-get install -y -qq --no-install-recommends fonts-wqy-microhei \
        || echo "Building without a CJK font")
COPY pyproject.toml README.md deploy/slim.sh /source/
COPY service /source/service
RUN python3 -m venv /opt/leastwise \
    && /opt/leastwise/bin/pip install --no-cache-dir "/source[${EXTRAS}]" \
    && sh /source/slim.sh /opt/leastwise

FROM ${BASE_IMAGE}
RUN useradd --uid 10001 --create-home leastwise && install -d -o leastwise -m 700 /data
COPY --from=build /usr/share/fonts /usr/share/fonts
COPY --from=build /opt/leastwise /opt/leastwise
ENV PATH=/opt/leastwise/bin:$PATH LEASTWISE_STORE=/data/models.db
USER 10001
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=5s --start-period=10s \
    CMD ["python", "-c", "import urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:8000/healthz')"]
CMD ["leastwise", "serve", "--host", "0.0.0.0"]
