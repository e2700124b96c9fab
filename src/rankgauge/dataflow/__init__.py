"""Map, shuffle and read back, on spill files or on Spark. It knows no metric."""
