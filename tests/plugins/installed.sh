#!/usr/bin/env bash
# Follows docs/plugins.md outside the checkout, and then tests the plug-ins that it built.
# Usage: installed.sh SOURCE_DIR BUILD_DIR
set -euo pipefail

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp -r "$1/examples" "$scratch"
ln -s "$2" "$scratch/build"
cd "$scratch"

# The examples must build as cleanly as Sennit itself.
export CXXFLAGS="-Wall -Wextra -Wpedantic -Wshadow -Werror"
# shellcheck disable=SC2016 # The backquotes are Markdown's.
sed -n '/^```sh$/,/^```$/{/^```/!p}' "$1/docs/plugins.md" >manual.sh
bash -e manual.sh

python3 "$1/tests/plugins/check_installed.py" "$1"
