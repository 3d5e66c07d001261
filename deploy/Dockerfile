# From the repository's root: docker build -f deploy/Dockerfile -t ebbline .
FROM python:3.12-slim
COPY . /src
RUN pip install --no-cache-dir --constraint /src/constraints.txt /src \
    && rm -rf /src \
    && useradd --system --create-home --uid 10001 ebbline
USER ebbline
WORKDIR /home/ebbline
ENV EBBLINE_CONFIG=/etc/ebbline
ENTRYPOINT ["ebbline"]
CMD ["serve", "--host", "0.0.0.0", "--port", "8080"]
