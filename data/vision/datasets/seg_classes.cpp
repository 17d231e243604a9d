// The classes of public datasets, with the names, colours and file endings that MMSegmentation gives them.

#include <hookline/data/vision/datasets/seg_classes.h>

namespace hookline {

const std::vector<KnownSegDataset>& known_seg_datasets() {
  constexpr const char* kStreetClasses =
      "road|sidewalk|building|wall|fence|pole|traffic light|traffic sign|vegetation|terrain|sky|person|rider|car|tr"
      "uck|bus|train|motorcycle|bicycle";
  constexpr const char* kStreetColours =
      "804080f423e846464666669cbe9999999999faaa1edcdc006b8e2398fb984682b4dc143cff000000008e000046003c640050640000e6"
      "770b20";
  constexpr const char* kAerialClasses = "impervious_surface|building|low_vegetation|tree|car|clutter";
  constexpr const char* kAerialColours = "ffffff0000ff00ffff00ff00ffff00ff0000";
  static const std::vector<KnownSegDataset> known{
      {"BaseSegDataset", ".jpg", ".png", false, "", ""},
      {"ADE20KDataset", ".jpg", ".png", true,
       "wall|building|sky|floor|tree|ceiling|road|bed |windowpane|grass|cabinet|sidewalk|person|earth|door|table|mou"
       "ntain|plant|curtain|chair|car|water|painting|sofa|shelf|house|sea|mirror|rug|field|armchair|seat|fence|desk|"
       "rock|wardrobe|lamp|bathtub|railing|cushion|base|box|column|signboard|chest of drawers|counter|sand|sink|skys"
       "craper|fireplace|refrigerator|grandstand|path|stairs|runway|case|pool table|pillow|screen door|stairway|rive"
       "r|bridge|bookcase|blind|coffee table|toilet|flower|book|hill|bench|countertop|stove|palm|kitchen island|comp"
       "uter|swivel chair|boat|bar|arcade machine|hovel|bus|towel|light|truck|tower|chandelier|awning|streetlight|bo"
       "oth|television receiver|airplane|dirt track|apparel|pole|land|bannister|escalator|ottoman|bottle|buffet|post"
       "er|stage|van|ship|fountain|conveyer belt|canopy|washer|plaything|swimming pool|stool|barrel|basket|waterfall"
       "|tent|bag|minibike|cradle|oven|ball|food|step|tank|trade name|microwave|pot|animal|bicycle|lake|dishwasher|s"
       "creen|blanket|sculpture|hood|sconce|vase|traffic light|tray|ashcan|fan|pier|crt screen|plate|monitor|bulleti"
       "n board|shower|radiator|glass|clock|flag",
       "787878b4787806e6e650323204c8037878508c8c8ccc05ffe6e6e604fa07e005ffebff0796053d78784608ff33ff06528fff8cccff04"
       "ff3307cc46030066c83de6faff06330b66ffff0747ff09e00907e6dcdcdcff095c7009ff08ffd607ffe0ffb8060aff47ff290a07ffff"
       "e0ff086608ffff3d06ffc207ff7a0800ff14ff0829ff05990633ffeb0cffa0961400a3ff8c8c8cfa0a0f14ff001fff00ff1f00ffe000"
       "99ff000000ffff470000ebff00adff1f00ff0bc8c8ff520000fff5003dff00ff7000ff85ff0000ffa300ff6600c2ff00008fff33ff00"
       "0052ff00ff2900ffad0a00ffadff0000ff99ff5c00ff00ffff00f5ff0066ffad00ff0014ffb8b8001fff00ff3d0047ffff00cc00ffc2"
       "00ff52000aff0070ff3300ff00c2ff007aff00ffa3ff990000ff0aff70008fff005200ffa3ff00ffeb0008b8aa8500ff00ff5cb800ff"
       "ff001f00b8ff00d6ffff00705cff0000e0ff70e0ff46b8a0a300ff9900ff47ff00ff00a3ffcc00ff008f00ffeb85ff00ff00ebf500ff"
       "ff007afff5000abed4d6ff0000ccff1400ffffff000099ff0029ff00ffcc2900ff29ff00ad00ff00f5ff4700ff7a00ff00ffb8005cff"
       "b8ff000085ffffd60019c2c266ff005c00ff"},
      {"BDD100KDataset", ".jpg", ".png", false, kStreetClasses, kStreetColours},
      {"ChaseDB1Dataset", ".png", "_1stHO.png", false, "background|vessel", "78787806e6e6"},
      {"CityscapesDataset", "_leftImg8bit.png", "_gtFine_labelTrainIds.png", false, kStreetClasses, kStreetColours},
      {"COCOStuffDataset", ".jpg", "_labelTrainIds.png", false,
       "person|bicycle|car|motorcycle|airplane|bus|train|truck|boat|traffic light|fire hydrant|stop sign|parking met"
       "er|bench|bird|cat|dog|horse|sheep|cow|elephant|bear|zebra|giraffe|backpack|umbrella|handbag|tie|suitcase|fri"
       "sbee|skis|snowboard|sports ball|kite|baseball bat|baseball glove|skateboard|surfboard|tennis racket|bottle|w"
       "ine glass|cup|fork|knife|spoon|bowl|banana|apple|sandwich|orange|broccoli|carrot|hot dog|pizza|donut|cake|ch"
       "air|couch|potted plant|bed|dining table|toilet|tv|laptop|mouse|remote|keyboard|cell phone|microwave|oven|toa"
       "ster|sink|refrigerator|book|clock|vase|scissors|teddy bear|hair drier|toothbrush|banner|blanket|branch|bridg"
       "e|building-other|bush|cabinet|cage|cardboard|carpet|ceiling-other|ceiling-tile|cloth|clothes|clouds|counter|"
       "cupboard|curtain|desk-stuff|dirt|door-stuff|fence|floor-marble|floor-other|floor-stone|floor-tile|floor-wood"
       "|flower|fog|food-other|fruit|furniture-other|grass|gravel|ground-other|hill|house|leaves|light|mat|metal|mir"
       "ror-stuff|moss|mountain|mud|napkin|net|paper|pavement|pillow|plant-other|plastic|platform|playingfield|raili"
       "ng|railroad|river|road|rock|roof|rug|salad|sand|sea|shelf|sky-other|skyscraper|snow|solid-other|stairs|stone"
       "|straw|structural-other|table|tent|textile-other|towel|tree|vegetable|wall-brick|wall-concrete|wall-other|wa"
       "ll-panel|wall-stone|wall-tile|wall-wood|water-other|waterdrops|window-blind|window-other|wood",
       "00c04000c04000406080c0c000404000c0e000c0c080c04000c06080c0408020c00000e000004000a0c08000608000c00020c08080e0"
       "0000c080a0c080800080002080200080008040802000a000000000c080a00020000080804080a080a000008000c08020806080000080"
       "40002000e080800000c000a00060808080804000a080e080808040c000208060008000c000802040e0000000408080a04060000080c0"
       "0080a0c0e000008040808020c020800040c000002040a0808040408000a040208080c0c00000a0c0a08080c000800060c02000804080"
       "40806040a000004000c080e040200000c0804080e0c0a00000c000c08060c0608000408040006040e080804000c000e040608080c080"
       "4000e0c0e08080c040c00060c060008040c000806000e0004040408080e000600040c0c00080e080e00040c0408080608020804000c0"
       "00406000a080c000408040e0002080c080c00040e080a080c08000804020802040c0008040c02000a040400000c0c0a0002040408080"
       "40c0a080a040408000c0c0208060c040008040402000e0c0c00000c040a00060c0c080804040a080e0c0c08040c04020806040c000c0"
       "00c02040e04040004080c0a04060404080c000c0a0c0e04040804080c020c020c04040c000402040a0c0c040408040a04020c0c0c0c0"
       "0040a0c0a0c0c0c000804060c02040c0408040c06040a040404000"},
      {"DarkZurichDataset", "_rgb_anon.png", "_gt_labelTrainIds.png", false, kStreetClasses, kStreetColours},
      {"DRIVEDataset", ".png", "_manual1.png", false, "background|vessel", "78787806e6e6"},
      {"HRFDataset", ".png", ".png", false, "background|vessel", "78787806e6e6"},
      {"iSAIDDataset", ".png", "_instance_color_RGB.png", false,
       "background|ship|store_tank|baseball_diamond|tennis_court|basketball_court|Ground_Track_Field|Bridge|Large_Ve"
       "hicle|Small_Vehicle|Helicopter|Swimming_pool|Roundabout|Soccer_ball_field|plane|Harbor",
       "00000000003f003f3f003f00003f7f003fbf003fff007f3f007f7f00007f0000bf0000ff00bf7f007fbf007fff00649b"},
      {"ISPRSDataset", ".png", ".png", true, kAerialClasses, kAerialColours},
      {"LIPDataset", ".jpg", ".png", false,
       "Background|Hat|Hair|Glove|Sunglasses|UpperClothes|Dress|Coat|Socks|Pants|Jumpsuits|Scarf|Skirt|Face|Left-arm"
       "|Right-arm|Left-leg|Right-leg|Left-shoe|Right-shoe",
       "000000800000ff0000005500aa0033ff55000000550077dd5555000055555533003456800080000000ff33aadd00ffff55ffaaaaff55"
       "ffff00ffaa00"},
      {"LoveDADataset", ".png", ".png", true, "background|building|road|water|barren|forest|agricultural",
       "ffffffff0000ffff000000ff9f81b700ff00ffc380"},
      {"MapillaryDataset_v1", ".jpg", ".png", false,
       "Bird|Ground Animal|Curb|Fence|Guard Rail|Barrier|Wall|Bike Lane|Crosswalk - Plain|Curb Cut|Parking|Pedestria"
       "n Area|Rail Track|Road|Service Lane|Sidewalk|Bridge|Building|Tunnel|Person|Bicyclist|Motorcyclist|Other Ride"
       "r|Lane Marking - Crosswalk|Lane Marking - General|Mountain|Sand|Sky|Snow|Terrain|Vegetation|Water|Banner|Ben"
       "ch|Bike Rack|Billboard|Catch Basin|CCTV Camera|Fire Hydrant|Junction Box|Mailbox|Manhole|Phone Booth|Pothole"
       "|Street Light|Pole|Traffic Sign Frame|Utility Pole|Traffic Light|Traffic Sign (Back)|Traffic Sign (Front)|Tr"
       "ash Can|Bicycle|Boat|Bus|Car|Caravan|Motorcycle|On Rails|Other Vehicle|Trailer|Truck|Wheeled Slow|Car Mount|"
       "Ego Vehicle|Unlabeled",
       "a52a2a00c000c4c4c4be9999b4a5b45a789666669c8040ff8c8cc8aaaaaafaaaa0606060e6968c8040806e6e6ef423e8966464464646"
       "96785adc143cff0000ff0064ff00c8c88080ffffff40aa40e6a0324682b4beffff98fb986b8e2300aa1effff80fa001e648cb4dcdcdc"
       "dc8080de282864aa1e2828282121216480a08e0000466496d2aa64999999808080000050faaa1ec0c0c0dcdc008c8c14770b209600ff"
       "003c6400008e00005a0000e600506480404000006e0000460000c0202020780a0a000000"},
      {"MapillaryDataset_v2", ".jpg", ".png", false,
       "Bird|Ground Animal|Ambiguous Barrier|Concrete Block|Curb|Fence|Guard Rail|Barrier|Road Median|Road Side|Lane"
       " Separator|Temporary Barrier|Wall|Bike Lane|Crosswalk - Plain|Curb Cut|Driveway|Parking|Parking Aisle|Pedest"
       "rian Area|Rail Track|Road|Road Shoulder|Service Lane|Sidewalk|Traffic Island|Bridge|Building|Garage|Tunnel|P"
       "erson|Person Group|Bicyclist|Motorcyclist|Other Rider|Lane Marking - Dashed Line|Lane Marking - Straight Lin"
       "e|Lane Marking - Zigzag Line|Lane Marking - Ambiguous|Lane Marking - Arrow (Left)|Lane Marking - Arrow (Othe"
       "r)|Lane Marking - Arrow (Right)|Lane Marking - Arrow (Split Left or Straight)|Lane Marking - Arrow (Split Ri"
       "ght or Straight)|Lane Marking - Arrow (Straight)|Lane Marking - Crosswalk|Lane Marking - Give Way (Row)|Lane"
       " Marking - Give Way (Single)|Lane Marking - Hatched (Chevron)|Lane Marking - Hatched (Diagonal)|Lane Marking"
       " - Other|Lane Marking - Stop Line|Lane Marking - Symbol (Bicycle)|Lane Marking - Symbol (Other)|Lane Marking"
       " - Text|Lane Marking (only) - Dashed Line|Lane Marking (only) - Crosswalk|Lane Marking (only) - Other|Lane M"
       "arking (only) - Test|Mountain|Sand|Sky|Snow|Terrain|Vegetation|Water|Banner|Bench|Bike Rack|Catch Basin|CCTV"
       " Camera|Fire Hydrant|Junction Box|Mailbox|Manhole|Parking Meter|Phone Booth|Pothole|Signage - Advertisement|"
       "Signage - Ambiguous|Signage - Back|Signage - Information|Signage - Other|Signage - Store|Street Light|Pole|P"
       "ole Group|Traffic Sign Frame|Utility Pole|Traffic Cone|Traffic Light - General (Single)|Traffic Light - Pede"
       "strians|Traffic Light - General (Upright)|Traffic Light - General (Horizontal)|Traffic Light - Cyclists|Traf"
       "fic Light - Other|Traffic Sign - Ambiguous|Traffic Sign (Back)|Traffic Sign - Direction (Back)|Traffic Sign "
       "- Direction (Front)|Traffic Sign (Front)|Traffic Sign - Parking|Traffic Sign - Temporary (Back)|Traffic Sign"
       " - Temporary (Front)|Trash Can|Bicycle|Boat|Bus|Car|Caravan|Motorcycle|On Rails|Other Vehicle|Trailer|Truck|"
       "Vehicle Group|Wheeled Slow|Water Valve|Car Mount|Dynamic|Ego Vehicle|Ground|Static|Unlabeled",
       "a52a2a00c000faaa1ffaaa20c4c4c4be9999b4a5b45a7896faaa21faaa22808080faaa2366669c8040ff8c8cc8aaaaaafaaa24faaaa0"
       "faaa25606060e6968c8040806e6e6e6e6e6ef423e880c48096646446464696969696785adc143cdc143cff0000ff0064ff00c8ffffff"
       "fffffffaaa1dfaaa1cfaaa1afaaa19faaa18faaa16faaa15faaa14fffffffaaa13faaa12faaa0cfaaa0bfffffffffffffaaa10faaa0f"
       "faaa0fffffffffffffffffffffffff40aa40e6a0324682b4beffff98fb986b8e2300aa1effff80fa001e648cb4dc8080de282864aa1e"
       "2828282121216480a01414ff8e0000466496faab1efaac1efaad1efaae1efaaf1efab01ed2aa64999999999999808080000050d23c3c"
       "faaa1efaaa1efaaa1efaaa1efaaa1efaaa1ec0c0c0c0c0c0c0c0c0dcdc00dcdc000000c4c0c0c0dcdc008c8c14770b209600ff003c64"
       "00008e00005a0000e600506480404000006e00004600008e0000c0aaaaaa2020206f4a00780a0a5100516f6f00000000"},
      {"NightDrivingDataset", "_leftImg8bit.png", "_gtCoarse_labelTrainIds.png", false, kStreetClasses, kStreetColours},
      {"PascalContextDataset", ".jpg", ".png", false,
       "background|aeroplane|bag|bed|bedclothes|bench|bicycle|bird|boat|book|bottle|building|bus|cabinet|car|cat|cei"
       "ling|chair|cloth|computer|cow|cup|curtain|dog|door|fence|floor|flower|food|grass|ground|horse|keyboard|light"
       "|motorbike|mountain|mouse|person|plate|platform|pottedplant|road|rock|sheep|shelves|sidewalk|sign|sky|snow|s"
       "ofa|table|track|train|tree|truck|tvmonitor|wall|water|window|wood",
       "787878b4787806e6e650323204c8037878508c8c8ccc05ffe6e6e604fa07e005ffebff0796053d78784608ff33ff06528fff8cccff04"
       "ff3307cc46030066c83de6faff06330b66ffff0747ff09e00907e6dcdcdcff095c7009ff08ffd607ffe0ffb8060aff47ff290a07ffff"
       "e0ff086608ffff3d06ffc207ff7a0800ff14ff0829ff05990633ffeb0cffa0961400a3ff8c8c8cfa0a0f14ff001fff00ff1f00ffe000"
       "99ff000000ffff470000ebff00adff1f00ff"},
      {"PascalContextDataset59", ".jpg", ".png", true,
       "aeroplane|bag|bed|bedclothes|bench|bicycle|bird|boat|book|bottle|building|bus|cabinet|car|cat|ceiling|chair|"
       "cloth|computer|cow|cup|curtain|dog|door|fence|floor|flower|food|grass|ground|horse|keyboard|light|motorbike|"
       "mountain|mouse|person|plate|platform|pottedplant|road|rock|sheep|shelves|sidewalk|sign|sky|snow|sofa|table|t"
       "rack|train|tree|truck|tvmonitor|wall|water|window|wood",
       "b4787806e6e650323204c8037878508c8c8ccc05ffe6e6e604fa07e005ffebff0796053d78784608ff33ff06528fff8cccff04ff3307"
       "cc46030066c83de6faff06330b66ffff0747ff09e00907e6dcdcdcff095c7009ff08ffd607ffe0ffb8060aff47ff290a07ffffe0ff08"
       "6608ffff3d06ffc207ff7a0800ff14ff0829ff05990633ffeb0cffa0961400a3ff8c8c8cfa0a0f14ff001fff00ff1f00ffe00099ff00"
       "0000ffff470000ebff00adff1f00ff"},
      {"PascalVOCDataset", ".jpg", ".png", false,
       "background|aeroplane|bicycle|bird|boat|bottle|bus|car|cat|chair|cow|diningtable|dog|horse|motorbike|person|p"
       "ottedplant|sheep|sofa|train|tvmonitor",
       "000000800000008000808000000080800080008080808080400000c00000408000c08000400080c00080408080c08080004000804000"
       "00c00080c000004080"},
      {"PotsdamDataset", ".png", ".png", true, kAerialClasses, kAerialColours},
      {"REFUGEDataset", ".png", ".png", false, "background| Optic Cup|Optic Disc", "78787806e6e6383b78"},
      {"STAREDataset", ".png", ".ah.png", false, "background|vessel", "78787806e6e6"},
      {"SynapseDataset", ".jpg", ".png", false,
       "background|aorta|gallbladder|left_kidney|right_kidney|liver|pancreas|spleen|stomach",
       "0000000000ff00ff00ff000000ffffff00ffffff003cfffff0f0f0"},
      {"FaceOccludedDataset", ".jpg", ".png", false, "background|face", "000000800000"}};
  return known;
}

}  // namespace hookline
