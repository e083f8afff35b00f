"""A bag that needs no ``if __name__ == "__main__"``."""

import dask.bag
import dask.threaded


class ThreadedBag(dask.bag.Bag):
    """A bag that runs in threads when there is no Client. Dask's own starts processes."""

    __dask_scheduler__ = staticmethod(dask.threaded.get)
