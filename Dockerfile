# Built against conda-forge's gRPC, because Debian's lacks later denial-of-service fixes.
FROM mambaorg/micromamba:2 AS build
USER root
WORKDIR /src
COPY environment.yml .
RUN micromamba create --yes --quiet --prefix /env --file environment.yml
COPY . .
RUN micromamba run --prefix /env cmake -S . -B /build -G Ninja -DEXPARSE_DEVELOP=OFF \
      -DCMAKE_INSTALL_RPATH='$ORIGIN/../lib' && \
    micromamba run --prefix /env cmake --build /build --target exparse --parallel "$(nproc)" && \
    micromamba run --prefix /env cmake --install /build --component server --strip --prefix /opt/exparse
# Just the shared libraries that the binary loads.
RUN mkdir /opt/exparse/lib && \
    ldd /build/exparse | awk '$3 ~ "^/env/" { print $3 }' | xargs cp --target-directory /opt/exparse/lib

FROM debian:bookworm-slim
COPY --from=build /opt/exparse /opt/exparse
# A container is reached from outside, so here the listeners are not on loopback.
ENV PATH=/opt/exparse/bin:/usr/bin:/bin \
    EXPARSE_LISTEN=0.0.0.0:50051 \
    EXPARSE_METRICS_LISTEN=0.0.0.0:9464 \
    EXPARSE_LOG_FORMAT=json
USER 65532:65532
EXPOSE 50051 9464
ENTRYPOINT ["/opt/exparse/bin/exparse"]
CMD ["serve"]
