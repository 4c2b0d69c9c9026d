"""The vocabulary of the product: units, origins, requests, findings and errors. No I/O."""
