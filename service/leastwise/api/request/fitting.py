from leastwise.api.request.naming import claim_alias as claim_alias
