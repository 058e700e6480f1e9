"""From a PD to a decision: the policy, pricing, and the checks that refer an application."""
