"""The JSON that rackwise prints or serves, with a file for each command.

Other programs read these documents, so their keys are a promise: add a field freely, and never rename or remove one.
To keep that promise apart from the code's own names, a document holds only plain values and other types of this
package, and a function builds it from the inner values field by field. Fields are printed in the order declared.
"""
