"""Operations on pictures as arrays, which know nothing of files or models."""
