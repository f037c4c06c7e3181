#!/bin/sh
# Remove from a virtual environment what the service never loads. For the image's build stage.
set -eu
"$1/bin/pip" uninstall --quiet --yes setuptools pip
cd "$1"/lib/python*/site-packages

# The libraries' own tests, and the sources of their compiled parts.
find numpy scipy matplotlib mpl_toolkits pyarrow -type d -name tests -prune -exec rm -r {} +
find . -type f \( -name '*.c' -o -name '*.cpp' -o -name '*.h' -o -name '*.pyx' \) -delete
find numpy scipy pyarrow -type f \( -name '*.px[di]' -o -name '*.a' \) -delete
find numpy scipy matplotlib -type f -name '*.pyi' -delete
rm -rf pyarrow/include pyarrow/src

# Copies of one library, and compiled twins of Python modules for editing fonts.
rm -f pyarrow/libarrow_python.so pyarrow/libarrow_python.so.*.0.0
find fontTools -name '*.so' -delete

# Arrow's network services. Files are read from memory or from a local path.
rm -f pyarrow/*flight* pyarrow/*azure* pyarrow/*gcs* pyarrow/*s3*
# Its bindings for other formats and for queries.
rm -f pyarrow/_acero.* pyarrow/_csv.* pyarrow/_dataset* pyarrow/_json.* pyarrow/_orc.* \
    pyarrow/_substrait.* pyarrow/_pyarrow_cpp_tests.*

"$1/bin/python" -c 'import leastwise.api.app, matplotlib.figure, pyarrow.compute, pyarrow.parquet'
