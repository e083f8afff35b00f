"""Arrays in, arrays out. Nothing here knows video or Dask."""
