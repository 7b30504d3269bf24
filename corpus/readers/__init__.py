"""Read datasets in three stages: `sources` yields records, `record_normalization` validates each record, and
`instance_building` turns batches of them into instances. `dataset_reader` runs the stages in that order.
"""
