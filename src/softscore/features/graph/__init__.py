"""Graph features: training loans linked by similarity, and borrowers linked by referral.

A similarity graph has one node for each training loan. An applicant is attached to it alone, so
the applicants of a batch never affect each other. `ensemble.GraphEnsemble` is the entry point for
similarity graphs, and `referral_history.ReferralHistory` for referrals.
"""
