"""What `benchmarks.pages` times. It finds each module here, which has:

    NEEDS = ["traces"]      # optional: the areas to seed first

    def seed(site): ...     # optional: runs once for each size, in a transaction

    def pages(site):        # each visit makes one request, with parameters that it draws anew
        return {"Jobs": lambda chance: site.get("jobs/", page=chance.randint(1, 3))}

`site` is a `benchmarks.site.Site`, and `chance` a `random.Random`.
"""
