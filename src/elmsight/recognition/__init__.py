"""The two recognisers over one core: features, a gallery of them, and a head from `elm`."""
