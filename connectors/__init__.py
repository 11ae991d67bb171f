"""One package for each system that holds rows, behind the contract in `contract.py`."""
