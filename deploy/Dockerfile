# From the repository's root: docker build -f deploy/Dockerfile -t ebbline .
FROM python:3.12-slim
COPY . /src
# For optional drivers, add --build-arg EXTRAS=snowflake,entities
ARG EXTRAS=
RUN pip install --no-cache-dir --constraint /src/constraints.txt "/src${EXTRAS:+[$EXTRAS]}" \
    && rm -rf /src \
    && useradd --system --create-home --uid 10001 ebbline \
    && install -d -o ebbline /var/lib/ebbline
USER ebbline
WORKDIR /home/ebbline
ENV EBBLINE_CONFIG=/etc/ebbline
ENTRYPOINT ["ebbline"]
CMD ["serve", "--host", "0.0.0.0", "--port", "8080"]
