mod machine;
mod random;
