# Built against conda-forge's gRPC, because Debian's lacks later denial-of-service fixes.
# Each base's tag names its Debian release, so that neither moves to another glibc unnoticed.
FROM mambaorg/micromamba:2.9.0-debian12-slim AS build
USER root
WORKDIR /src
COPY environment.yml .
RUN micromamba create --yes --quiet --prefix /env --file environment.yml python
COPY . .
RUN micromamba run --prefix /env cmake -S . -B /build -G Ninja -DEXPARSE_DEVELOP=OFF \
      -DCMAKE_INSTALL_RPATH='$ORIGIN/../lib' && \
    micromamba run --prefix /env cmake --build /build --target exparse --parallel "$(nproc)" && \
    micromamba run --prefix /env cmake --install /build --component server --strip --prefix /opt/exparse
# Just the shared libraries that the binary loads, and their licences.
RUN libraries=$(ldd /build/exparse | awk '$3 ~ "^/env/" { print $3 }') && \
    mkdir /opt/exparse/lib && cp --target-directory /opt/exparse/lib $libraries && \
    /env/bin/python scripts/copy_licences.py /opt/exparse/share/doc/exparse/licenses/bundled $libraries

FROM debian:bookworm-slim
COPY --from=build /opt/exparse /opt/exparse
# A container is reached from outside, so here the listeners are not on loopback.
# [::] is every IPv4 and IPv6 address, since a pod may have either.
ENV PATH=/opt/exparse/bin:/usr/bin:/bin \
    EXPARSE_LISTEN=[::]:50051 \
    EXPARSE_METRICS_LISTEN=[::]:9464 \
    EXPARSE_LOG_FORMAT=json
USER 65532:65532
# A binary that cannot start on this base fails the build, and not the first deployment.
RUN ["/opt/exparse/bin/exparse", "--version"]
EXPOSE 50051 9464
ENTRYPOINT ["/opt/exparse/bin/exparse"]
CMD ["serve"]
