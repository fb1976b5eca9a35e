// A result whose length is the sum of the arguments' lengths.
func.func @main(%a: tensor<?xi16>, %b: tensor<?xi16>) -> tensor<?xi16> {
  %both = tensor.concat dim(0) %a, %b : (tensor<?xi16>, tensor<?xi16>) -> tensor<?xi16>
  return %both : tensor<?xi16>
}
