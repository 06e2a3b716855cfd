# Any image with Node 24 on its PATH and /usr/bin/env. The build stage also needs npm and a shell.
ARG BASE_IMAGE=node:24.19.0-bookworm-slim
ARG BUILD_IMAGE=${BASE_IMAGE}

# The bundle is the same on every architecture, and the last stage runs nothing, so no build needs emulation.
FROM --platform=${BUILDPLATFORM} ${BUILD_IMAGE} AS build
WORKDIR /source
COPY package.json package-lock.json .npmrc ./
RUN npm ci --include=dev --ignore-scripts --no-audit --no-fund
COPY . .
# The other two names are where the Go providers' manifests look for their program.
RUN npm run build \
  && mkdir -p /out/app /out/bin \
  && cp dist/underkube.cjs LICENSE /out/app/ \
  && chmod 0555 /out/app/underkube.cjs \
  && chmod 0444 /out/app/LICENSE \
  && ln -s /app/underkube.cjs /out/app/cloudstack-ccm \
  && ln -s /app/underkube.cjs /out/bin/kubevirt-cloud-controller-manager \
  && ln -s /app/underkube.cjs /out/bin/underkube

FROM ${BASE_IMAGE}
LABEL org.opencontainers.image.title=underkube org.opencontainers.image.licenses=Apache-2.0
COPY --from=build /out/app/ /app/
COPY --from=build /out/bin/ /bin/
USER 65532:65532
ENTRYPOINT ["/bin/underkube"]
