# Your own data: a table (CSV, TSV, Parquet, xlsx), an .npz file, or images in a directory or .zip.
source: files
path: null
scaling: auto  # auto, none, standardize or range
centered: false
label: null  # tables: the label column; null takes the only one named label, class, target or y
size: null  # images: resize to size x size; null keeps a common size up to 64, and else takes 32
grey: null  # images: null is grayscale if all of them are
