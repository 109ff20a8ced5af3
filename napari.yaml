name: napari-histolens
display_name: HistoLens
visibility: public
categories: [Annotation, Image Processing, IO, Segmentation]
contributions:
  commands:
    - id: napari-histolens.separation
      title: Stain separation
      python_name: histolens.plugin.separation.separation_widget:SeparationWidget
    - id: napari-histolens.normalization
      title: Color normalization
      python_name: histolens.plugin.normalization.normalization_widget:NormalizationWidget
    - id: napari-histolens.detection
      title: ROI detection
      python_name: histolens.plugin.detection.detection_widget:DetectionWidget
    - id: napari-histolens.cells
      title: Cells
      python_name: histolens.plugin.cells.cells_widget:CellsWidget
    - id: napari-histolens.batch
      title: Batch
      python_name: histolens.plugin.batch.batch_widget:BatchWidget
    - id: napari-histolens.read_image
      title: Open a field or slide
      python_name: histolens.plugin.reader:get_reader
    - id: napari-histolens.read_annotations
      title: Open QuPath, ASAP or ImageScope annotations
      python_name: histolens.plugin.annotation_io:get_reader
    - id: napari-histolens.write_labels
      title: Save ROIs as GeoJSON or a mask
      python_name: histolens.plugin.annotation_io:write_layers
    - id: napari-histolens.sample_phantom
      title: Synthetic H&E
      python_name: histolens.plugin.sample_data:synthetic_he
    - id: napari-histolens.sample_hdab
      title: H-DAB colon
      python_name: histolens.plugin.sample_data:colon_hdab
    - id: napari-histolens.sample_skin
      title: H&E skin
      python_name: histolens.plugin.sample_data:skin_he
  widgets:
    - command: napari-histolens.separation
      display_name: Stain separation
    - command: napari-histolens.normalization
      display_name: Color normalization
    - command: napari-histolens.detection
      display_name: ROI detection
    - command: napari-histolens.cells
      display_name: Cells
    - command: napari-histolens.batch
      display_name: Batch
  readers:
    - command: napari-histolens.read_image
      # napari asks which reader to use wherever two claim a name, so ordinary pictures and TIFF
      # files are left to it. The widgets then read such a file again.
      filename_patterns: [
        "*.avs", "*.bif", "*.czi", "*.dcm", "*.heic", "*.heif", "*.mrxs", "*.ndpi", "*.qptiff",
        "*.scn", "*.svs", "*.svslide", "*.vms", "*.vmu",
      ]
      accepts_directories: true
    - command: napari-histolens.read_annotations
      filename_patterns: ["*.geojson", "*.geojson.gz", "*.geojson.zip", "*.json", "*.xml"]
  writers:
    - command: napari-histolens.write_labels
      display_name: ROIs for QuPath, or as a mask
      # napari prefers writers that name fewer kinds of layer, so this one displaces no other.
      layer_types: [labels, "image?"]
      filename_extensions: [.geojson, .png]
  menus:
    napari/layers/transform:
      - command: napari-histolens.separation
      - command: napari-histolens.normalization
    napari/layers/segment:
      - command: napari-histolens.detection
      - command: napari-histolens.cells
  sample_data:
    - key: synthetic_he
      display_name: Synthetic H&E (not real tissue)
      command: napari-histolens.sample_phantom
    - key: colon_hdab
      display_name: Colon, H-DAB
      command: napari-histolens.sample_hdab
    - key: skin_he
      display_name: Skin, H&E (download)
      command: napari-histolens.sample_skin
