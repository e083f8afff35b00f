"""Files and codecs. Nothing here knows Dask or xarray."""
