# @package _global_
recipe: best
