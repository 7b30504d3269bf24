"""Feature trees of a linear SVM (Flanagan and Hirokawa): the trees, their branches and their mind map."""
