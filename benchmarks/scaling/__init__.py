"""Every command and public function on a tiny input, a usual one and ten times that."""
