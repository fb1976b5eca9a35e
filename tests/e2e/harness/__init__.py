"""What the end-to-end tests are made with: cases, their inputs, and the compiler."""
