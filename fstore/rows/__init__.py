"""The one truth about a source's rows: which row of a key wins, and whether anything has changed.

The reader, a push, a load and an incremental run all ask here. `rule.py` has the rule, and `current.py` applies it.
"""

from fstore.rows.current import SourceRows

__all__ = ["SourceRows"]
