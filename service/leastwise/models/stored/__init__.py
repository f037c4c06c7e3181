"""The format of the store, of export and of import, and the upgrades from earlier formats."""
