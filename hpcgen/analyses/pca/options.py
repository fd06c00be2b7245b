"""The options of hpcgen pca."""

from dataclasses import dataclass

from hpcgen.data.options import MOST_COMPONENTS
from hpcgen.options import option, whole_number


@dataclass(frozen=True)
class PcaOptions:
    components: int = option(
        whole_number(1, MOST_COMPONENTS), "K", "How many to find [default: 10].", default=10
    )
