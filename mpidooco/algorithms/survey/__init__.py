"""The algorithms of Li, Xie and Li (2023), and the parts that they share."""
