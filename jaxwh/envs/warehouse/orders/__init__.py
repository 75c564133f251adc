"""A fleet that fulfils orders under traffic rules: `WarehouseOrders` and its parts."""
