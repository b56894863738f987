name: release
on:
  push:
    tags: ['v*']

jobs:
  build:
    strategy:
      matrix:
        include:
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-musl }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl }
    runs-on: ${{ matrix.runner }}
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v4
      - run: sudo apt-get -qq update && sudo apt-get -qq install musl-tools dpkg-dev
      - run: rustup update stable && rustup default stable && rustup target add "$TARGET"
      - run: cargo build --locked --release --target "$TARGET"
      - name: Check that it runs, and is the version of the tag
        run: |
          "target/$TARGET/release/keelbolt" run plan tour -t all --project examples/local
          test "$("target/$TARGET/release/keelbolt" --version)" = "keelbolt ${GITHUB_REF_NAME#v}"
      - name: Pack it
        run: |
          packaging/deb "target/$TARGET/release/keelbolt" dist
          cp "target/$TARGET/release/keelbolt" "dist/keelbolt-$TARGET"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: sha256sum keelbolt* >SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --generate-notes keelbolt* SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
