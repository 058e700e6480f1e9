"""The back end of a peer-to-peer lending marketplace, with its JSON API.

`Marketplace` owns the database, the model and the mail sender, and opens a `UnitOfWork` for each
transaction. The domain modules (`applications`, `funding`, `repayments`, `banking` and others) are
functions of a unit of work, and `api` exposes them over HTTP. All money is in integer cents.
"""
