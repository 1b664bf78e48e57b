"""Computing only the rows that a change to the sources can reach, and taking the rest over from an earlier run."""
