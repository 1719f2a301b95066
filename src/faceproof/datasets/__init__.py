"""Read data sets in each known layout into one sample table and one protocol type. No reader runs a network."""
