"""The default model on ordinary tables, beside boosted trees and logistic regression."""
