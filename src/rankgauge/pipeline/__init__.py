"""Turn a source into each objective's columns: joins, filters, expressions and slices."""
