mod listings;
mod machine;
mod random;
